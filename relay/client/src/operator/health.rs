//! What `postage check` asks.

use super::record;
use crate::{Connection, Error};

record!(Server {
    version: String,
    user: String,
    is_superuser: bool,
    is_standby: bool,
    may_relay: bool,
    has_fsync: bool,
    extension_version: String,
});

record!(Installation { library_version: String, paused: bool, time_zone: String });

record!(Source { source: String, provider: String, reference_field: String });

impl Connection {
    /// Needs no role of pg_postage.
    pub async fn server(&mut self) -> Result<Server, Error> {
        let sql = "
            SELECT current_setting('server_version') AS version, current_user::text AS user,
                   current_setting('is_superuser')::boolean AS is_superuser, pg_is_in_recovery() AS is_standby,
                   pg_has_role('postage_relay', 'USAGE') OR pg_has_role('postage_admin', 'USAGE') AS may_relay,
                   current_setting('fsync')::boolean AS has_fsync,
                   (SELECT extversion FROM pg_extension WHERE extname = 'pg_postage') AS extension_version";
        Ok(Server::read(&self.call_one(sql, &[]).await?)?)
    }

    pub async fn installation(&mut self) -> Result<Installation, Error> {
        let sql = "SELECT postage.version() AS library_version, paused, time_zone FROM postage.installation";
        Ok(Installation::read(&self.call_one(sql, &[]).await?)?)
    }

    pub async fn sources(&mut self) -> Result<Vec<Source>, Error> {
        let sql = "SELECT source, provider, reference_field FROM postage.sources ORDER BY source";
        self.read(sql, &[], Source::read).await
    }
}

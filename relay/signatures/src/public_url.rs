//! The URL that a provider was given, which Twilio and Mandrill sign.
//!
//! It is kept as text: a URL library would normalise it, and the signature covers its spelling.

use crate::Invalid;

#[derive(Clone)]
pub(crate) struct PublicUrl {
    scheme: String,
    authority: String,
    /// The path and any query.
    rest: String,
}

impl PublicUrl {
    pub fn parse(url: &str) -> Result<Self, Invalid> {
        // Twilio's retry settings live in the fragment, which is neither sent nor signed.
        let url = url.split_once('#').map_or(url, |(url, _)| url);
        let Some((scheme @ ("http" | "https"), after)) = url.split_once("://") else {
            return Err("public_url must start with https:// or http://".into());
        };
        let (authority, rest) = after.split_at(after.find(['/', '?']).unwrap_or(after.len()));
        if authority.contains('@') {
            return Err("public_url must not hold user:password; put that in credentials".into());
        }
        Ok(Self { scheme: scheme.into(), authority: authority.into(), rest: rest.into() })
    }

    pub fn text(&self) -> String {
        format!("{}://{}{}", self.scheme, self.authority, self.rest)
    }

    pub fn with_credentials(&self, user_and_password: &str) -> String {
        format!("{}://{user_and_password}@{}{}", self.scheme, self.authority, self.rest)
    }

    pub fn with_query(&self, query: &str) -> Self {
        let path = self.rest.split_once('?').map_or(&*self.rest, |(path, _)| path);
        let rest = if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") };
        Self { rest, ..self.clone() }
    }

    /// The same URL without its port, or with the default port if it has none.
    pub fn other_port_spelling(&self) -> Self {
        let authority = match self.authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => host.to_owned(),
            _ if self.scheme == "https" => format!("{}:443", self.authority),
            _ => format!("{}:80", self.authority),
        };
        Self { authority, ..self.clone() }
    }
}

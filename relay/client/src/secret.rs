//! Secrets, which a config file points at but never holds.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use secrecy::SecretString;

/// Reads the secret that `file = "…"` or `env = "…"` names. A relative file lies in `directory`.
pub fn read(directory: &Path, file: Option<&Path>, variable: Option<&str>) -> Result<SecretString> {
    let text = match (file, variable) {
        (Some(file), None) => read_text(&directory.join(file))?,
        // The error would quote a value that is not Unicode.
        (None, Some(name)) => env::var(name)
            .ok()
            .with_context(|| format!("the environment variable {name} is not set"))?,
        _ => bail!("give either file = \"…\" or env = \"…\""),
    };
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.trim().into())
}

/// A UTF-8 file, without the byte order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

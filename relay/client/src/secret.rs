//! Secrets, which a config file points at but never holds.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use secrecy::SecretString;

/// Reads the secret that `file = "…"` or `env = "…"` names. A relative file lies in `directory`.
pub fn read(directory: &Path, file: Option<&Path>, variable: Option<&str>) -> Result<SecretString> {
    let text = match (file, variable) {
        (Some(file), None) => read_text(&directory.join(file))?,
        // Most likely the secret itself, which the next message would show.
        (None, Some(name)) if !is_variable_name(name) => {
            bail!("env takes the name of an environment variable, not its value")
        }
        // The error would quote a value that is not Unicode.
        (None, Some(name)) => env::var(name)
            .ok()
            .with_context(|| format!("the environment variable {name} is not set"))?,
        _ => bail!("give either file = \"…\" or env = \"…\""),
    };
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.trim().into())
}

fn is_variable_name(name: &str) -> bool {
    env::var_os(name).is_some()
        || name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

/// A UTF-8 file, without the byte order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

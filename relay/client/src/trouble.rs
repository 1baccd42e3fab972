//! Logs a lasting fault when it starts and ends, and once a minute between.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

const REMINDER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Trouble(Option<(String, Instant)>);

impl Trouble {
    pub fn note<T, E: Display>(&mut self, job: &str, result: Result<T, E>) -> Option<T> {
        match &result {
            Ok(_) if self.0.take().is_some() => tracing::info!("{job} works again"),
            Ok(_) => {}
            Err(error) => {
                let text = format!("{error:#}");
                if self.0.as_ref().is_none_or(|(last, at)| *last != text || at.elapsed() > REMINDER)
                {
                    tracing::error!("{job} failed: {text}");
                    self.0 = Some((text, Instant::now()));
                }
            }
        }
        result.ok()
    }
}

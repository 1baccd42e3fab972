//! Decides whether a webhook request is authentic.

//! The tables that the benchmark prints.

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Starts a table that sets one column of figures against another.
pub fn heading(title: &str, first: &str, second: &str) {
    println!("\n{title}\n{:44}{first:>12}{second:>12}{:>8}", "", "ratio");
}

/// Two medians, and the first divided by the second.
pub fn row(
    label: &str,
    first: impl IntoIterator<Item = f64>,
    second: impl IntoIterator<Item = f64>,
) {
    let (first, second) = (median(first), median(second));
    let figure =
        |value: f64| format!("{value:.*}", usize::from(value < 100.0) + usize::from(value < 1.0));
    println!("  {label:42}{:>12}{:>12}{:>8.2}", figure(first), figure(second), first / second);
}

//! Black-box tests, the demo and the benchmark of pg_postage.

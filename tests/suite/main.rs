//! Black-box tests through SQL and HTTP on real clusters: one module for each behaviour, and one
//! binary for all, so that they share a cluster and link once.

mod private_cluster;

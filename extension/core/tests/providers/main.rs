//! One suite over every provider's parser.

mod conformance;
mod fingerprints;
mod fixture;
mod meanings;
mod odd_input;
mod public_samples;
mod segments;

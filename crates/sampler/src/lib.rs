//! Stack sampling, triggers and findings.

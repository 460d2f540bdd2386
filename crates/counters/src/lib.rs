//! Processor event catalogue, counting and derived metrics.

//! A decoder for Intel Processor Trace.

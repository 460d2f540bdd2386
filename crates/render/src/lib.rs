//! Every output format of whycpu.

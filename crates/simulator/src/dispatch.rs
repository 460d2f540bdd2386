//! Runs the simulator's inner loop with the best instructions that the processor has.

/// Calls `work`, compiled for AVX2 and BMI2 where the processor has them. Only what is inlined into it gains.
#[inline]
pub fn with_best_instructions<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[allow(unsafe_code)]
        // SAFETY: the processor has both features.
        return unsafe { with_avx2(work) };
    }
    work()
}

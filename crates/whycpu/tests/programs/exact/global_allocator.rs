//! Asks Rust's global allocator for memory. That is the system's, or with `--cfg` a bump allocator or jemalloc.

use std::alloc::{Layout, alloc, alloc_zeroed, realloc};
use std::hint::black_box;

#[cfg(any(bump, jemalloc))]
mod own {
    use std::alloc::{GlobalAlloc, Layout};

    struct Own;

    #[global_allocator]
    static OWN: Own = Own;

    unsafe impl GlobalAlloc for Own {
        #[cfg(bump)]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            static mut ROOM: [u8; 1 << 20] = [0; _];
            static mut USED: usize = 0;
            unsafe {
                let free = (&raw mut ROOM).cast::<u8>().add(USED);
                USED += layout.align() + layout.size();
                free.add(free.align_offset(layout.align()))
            }
        }

        #[cfg(jemalloc)]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            #[link(name = "jemalloc_pic", kind = "static")]
            unsafe extern "C" {
                fn mallocx(size: usize, flags: i32) -> *mut u8;
            }
            unsafe { mallocx(layout.size(), layout.align().trailing_zeros() as i32) }
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
}

/// 5 requests, for 8 + 100 + 20 + 3000 + 7 = 3135 bytes.
#[unsafe(no_mangle)]
#[inline(never)]
fn every_request() {
    black_box(Box::new(1u64));
    let aligned = Layout::from_size_align(100, 256).unwrap();
    unsafe {
        let block = black_box(alloc(aligned));
        black_box(alloc_zeroed(Layout::new::<[u8; 20]>()));
        black_box(realloc(block, aligned, 3000));
    }
    black_box(String::from(black_box("seventh")));
}

fn main() {
    every_request();
}

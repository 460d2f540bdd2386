//! A value for each 8 bytes of stack, in pages made on demand.

use rustc_hash::FxHashMap;

const PAGE_SLOTS: usize = 2048;
/// With 16 KiB of stack a page, this covers 1 GiB of stacks. Past it, the shadow starts afresh.
const MAX_PAGES: usize = 1 << 16;

pub struct Shadow<T> {
    blank: T,
    values: Vec<T>,
    /// Where each page starts in `values`.
    pages: FxHashMap<usize, usize>,
    last_page: usize,
    last_start: usize,
}

impl<T: Copy> Shadow<T> {
    pub fn new(blank: T) -> Self {
        Self { blank, values: Vec::new(), pages: FxHashMap::default(), last_page: usize::MAX, last_start: 0 }
    }

    #[inline(always)]
    pub fn at(&mut self, address: u32) -> &mut T {
        let slot = address as usize / 8;
        if slot / PAGE_SLOTS != self.last_page {
            self.turn_to(slot / PAGE_SLOTS);
        }
        &mut self.values[self.last_start + slot % PAGE_SLOTS]
    }

    pub fn values(&mut self) -> impl Iterator<Item = &mut T> {
        self.values.iter_mut()
    }

    #[inline(never)]
    fn turn_to(&mut self, page: usize) {
        if self.pages.len() >= MAX_PAGES {
            self.pages.clear();
            self.values.clear();
        }
        self.last_page = page;
        self.last_start = *self.pages.entry(page).or_insert_with(|| {
            self.values.resize(self.values.len() + PAGE_SLOTS, self.blank);
            self.values.len() - PAGE_SLOTS
        });
    }
}

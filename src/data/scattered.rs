//! A map for a few keys that are scattered over a wide range.
//!
//! A lookup is two loads and no call, so it costs a table nothing to keep one as a fallback.

use derive_where::derive_where;

const PAGE: usize = 64;

type Page<T> = [Option<Box<T>>; PAGE];

#[derive_where(Default)]
pub(crate) struct Scattered<T> {
    pages: Vec<Option<Box<Page<T>>>>,
    len: usize,
}

impl<T> Scattered<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: usize) -> Option<&T> {
        self.pages.get(key / PAGE)?.as_ref()?[key % PAGE].as_deref()
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, key: usize) -> Option<&mut T> {
        self.pages.get_mut(key / PAGE)?.as_mut()?[key % PAGE].as_deref_mut()
    }

    pub(crate) fn get_both_mut(&mut self, a: usize, b: usize) -> Option<(&mut T, &mut T)> {
        let [first, second] = if a / PAGE == b / PAGE {
            self.pages.get_mut(a / PAGE)?.as_mut()?.get_disjoint_mut([a % PAGE, b % PAGE]).ok()?
        } else {
            let [first, second] = self.pages.get_disjoint_mut([a / PAGE, b / PAGE]).ok()?;
            [&mut first.as_mut()?[a % PAGE], &mut second.as_mut()?[b % PAGE]]
        };
        first.as_deref_mut().zip(second.as_deref_mut())
    }

    pub(crate) fn get_or_insert(&mut self, key: usize, value: T) -> &mut T {
        self.pages.resize_with(self.pages.len().max(key / PAGE + 1), || None);
        let page = self.pages[key / PAGE].get_or_insert_with(|| Box::new([const { None }; _]));
        self.len += usize::from(page[key % PAGE].is_none());
        page[key % PAGE].get_or_insert_with(|| Box::new(value))
    }

    #[cold]
    pub(crate) fn remove(&mut self, key: usize) -> Option<T> {
        let page = self.pages.get_mut(key / PAGE)?.as_mut()?;
        let value = page[key % PAGE].take()?;
        self.len -= 1;
        if self.len == 0 {
            self.pages = Vec::new();
        } else if page.iter().all(Option::is_none) {
            self.pages[key / PAGE] = None;
        }
        Some(*value)
    }

    /// In the order of their keys.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        let pages = self.pages.iter().enumerate().filter(|(_, page)| page.is_some());
        let keys = pages.flat_map(|(number, _)| number * PAGE..(number + 1) * PAGE);
        keys.filter_map(|key| Some((key, self.get(key)?)))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.pages
            .iter_mut()
            .flatten()
            .flat_map(|page| page.iter_mut().flatten())
            .map(|it| &mut **it)
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.pages.into_iter().flatten().flat_map(|page| page.into_iter().flatten()).map(|it| *it)
    }
}

//! The memory that decoding may take for one piece of a scan.
//!
//! A few stored bytes can decode to gigabytes, so a decoder asks here before it allocates. If it is refused, the scan
//! cuts the piece smaller or runs it later. Outside a scan nothing is refused.

use std::cell::RefCell;

use crate::error::{Error, Result};

struct Account {
    taken: usize,
    granted: usize,
    extend_to: Box<dyn Fn(usize) -> bool>,
    refused: Option<usize>,
}

thread_local!(static ACCOUNT: RefCell<Option<Account>> = const { RefCell::new(None) });

/// Holds for this thread while it lives.
pub(crate) struct Allowance(());

impl Allowance {
    /// `extend_to` says whether a total beyond `granted` can be had.
    pub fn new(granted: usize, extend_to: impl Fn(usize) -> bool + 'static) -> Self {
        ACCOUNT.set(Some(Account { taken: 0, granted, extend_to: Box::new(extend_to), refused: None }));
        Self(())
    }

    pub fn taken(&self) -> usize {
        ACCOUNT.with_borrow(|account| account.as_ref().map_or(0, |it| it.taken))
    }

    /// The total that was refused, if one was.
    pub fn refused(&self) -> Option<usize> {
        ACCOUNT.with_borrow(|account| account.as_ref()?.refused)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        ACCOUNT.take();
    }
}

/// For work whose result outlives the piece, and is bounded otherwise.
pub(crate) fn unaccounted<T>(work: impl FnOnce() -> T) -> T {
    let (account, result) = (ACCOUNT.take(), work());
    ACCOUNT.set(account);
    result
}

/// For bytes that stay until the piece is done.
#[inline]
pub(crate) fn take(bytes: usize) -> Result<()> {
    ask(bytes, bytes)
}

/// For bytes that are needed only briefly, or that will be taken bit by bit.
pub(crate) fn expect(bytes: usize) -> Result<()> {
    ask(bytes, 0)
}

#[inline]
fn ask(bytes: usize, kept: usize) -> Result<()> {
    ACCOUNT.with_borrow_mut(|account| {
        let Some(account) = account else { return Ok(()) };
        let total = account.taken.saturating_add(bytes);
        if total > account.granted {
            if !(account.extend_to)(total) {
                account.refused = account.refused.max(Some(total));
                return Err(Error::past_allowance(total));
            }
            account.granted = total;
        }
        account.taken = account.taken.saturating_add(kept);
        Ok(())
    })
}

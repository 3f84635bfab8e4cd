//! Lets a write clear up before Ctrl-C or a request to terminate ends the process.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};
use unspool::internal::interruptible;

pub struct Interrupts {
    /// Whether a signal ends the process at once, as it does outside a write and the second time.
    is_fatal: Arc<AtomicBool>,
    caught: Arc<AtomicUsize>,
}

impl Interrupts {
    pub fn new() -> io::Result<Self> {
        let (is_fatal, caught) = (Arc::new(AtomicBool::new(true)), Arc::<AtomicUsize>::default());
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, is_fatal.clone())?;
            flag::register(signal, is_fatal.clone())?;
            flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        Ok(Self { is_fatal, caught })
    }

    pub fn should_continue(&self) -> bool {
        self.caught.load(SeqCst) == 0
    }

    /// Runs `work`, which must stop once a signal is caught.
    pub fn defer<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.is_fatal.store(false, SeqCst);
        let caught = self.caught.clone();
        let outcome = interruptible(Rc::new(move || caught.load(SeqCst) == 0), work);
        self.is_fatal.store(true, SeqCst);
        if !self.should_continue() {
            low_level::emulate_default_handler(self.caught.load(SeqCst) as i32)?;
        }
        Ok(outcome)
    }
}

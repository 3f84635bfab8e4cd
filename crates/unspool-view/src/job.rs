//! Scans that run behind the page, which asks how far they are.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::http::Problem;

/// Enough for a few tabs. An older scan is dropped, which ends it.
const KEPT: usize = 4;
/// A scan that is over this soon is never seen half done.
const INITIAL_WAIT: Duration = Duration::from_millis(150);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Progress<T> {
    pub found: T,
    /// The records that it has passed.
    pub passed: u64,
    pub outcome: Option<Result<(), Problem>>,
}

pub type Job<T> = Arc<Mutex<Progress<T>>>;

/// The latest scans, by what they were asked.
pub struct Jobs<K, T>(Mutex<Vec<(K, Job<T>)>>);

impl<K, T> Default for Jobs<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, T: Send + 'static> Jobs<K, T> {
    /// The scan for `key`. If there is none, `start` gives its first state, and a step that says whether to go on.
    pub fn get<Step>(
        &self,
        key: K,
        start: impl FnOnce() -> Result<(T, Step), Problem>,
    ) -> Result<Job<T>, Problem>
    where
        Step: FnMut(&Mutex<Progress<T>>) -> Result<bool, Problem> + Send + 'static,
    {
        let mut jobs = lock(&self.0);
        if let Some(at) = jobs.iter().position(|job| job.0 == key) {
            jobs[..=at].rotate_right(1);
            return Ok(jobs[0].1.clone());
        }
        let (found, mut step) = start()?;
        let job = Arc::new(Mutex::new(Progress { found, passed: 0, outcome: None }));
        jobs.insert(0, (key, job.clone()));
        jobs.truncate(KEPT);
        drop(jobs);
        let weak = Arc::downgrade(&job);
        let worker = std::thread::spawn(move || {
            while let Some(job) = weak.upgrade() {
                match step(&job) {
                    Ok(true) => {}
                    outcome => return lock(&job).outcome = Some(outcome.map(drop)),
                }
            }
        });
        let deadline = Instant::now() + INITIAL_WAIT;
        while !worker.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(3));
        }
        Ok(job)
    }
}

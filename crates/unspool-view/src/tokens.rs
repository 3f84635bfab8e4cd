//! Keeps the data from other users of the machine: a token in the address gives the browser a cookie.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use subtle::ConstantTimeEq;

use crate::http::{Answer, Problem, Reply, Request};

const COOKIE: &str = "unspool-";

/// The secrets that admit a browser.
pub struct Tokens {
    /// For the printed address.
    pub lasting: String,
    /// For the address that a browser is started with, which anyone can see among its arguments.
    pub single_use: String,
    is_used: AtomicBool,
}

impl Tokens {
    /// From the system's source of randomness.
    pub fn new() -> io::Result<Self> {
        Ok(Self { lasting: random()?, single_use: random()?, is_used: AtomicBool::new(false) })
    }

    /// Leads from an address with a token to the same without, and sets the cookie if the token is good.
    pub(crate) fn log_in(&self, request: &Request) -> Option<Reply> {
        let token = request.all("token").next().filter(|_| request.path() == "/")?;
        let reply = Reply::redirect(request, "token");
        let is_good = equal(token, &self.lasting)
            || (equal(token, &self.single_use) && !self.is_used.swap(true, Ordering::Relaxed));
        // All ports of a host share its cookies. This is the browser's port, which a tunnel may change.
        let (port, value) = (request.port, &self.lasting);
        let cookie = format!("{COOKIE}{port}={value}; Path=/api; HttpOnly; SameSite=Strict");
        Some(if is_good { reply.with_cookie(&cookie) } else { reply })
    }

    pub(crate) fn admit(&self, request: &Request) -> Answer<()> {
        if request.cookies().any(|(name, value)| name.starts_with(COOKIE) && equal(value, &self.lasting)) {
            return Ok(());
        }
        let message = "this browser lacks the token. Open the whole address that unspool view printed";
        Err(Problem::Refused("403 Forbidden", message.to_owned()))
    }
}

fn random() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

fn equal(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

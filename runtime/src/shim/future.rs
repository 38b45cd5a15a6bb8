//! The two halves of an async call, as futures.
//!
//! They are written by hand because an `async fn` would hold the body twice, which doubles the
//! size of a future with every site that it is nested in.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::arriving::Arriving;
use super::held::Held;
use super::options::Options;
use super::outcome::Outcome;
use super::ran::Ran;
use super::types::Type;
use crate::backend::{self, Call, Entry};

/// It is `dyn` so that sites with one return type share the code that polls it.
type Body<'a, R> = Pin<&'a mut (dyn Future<Output = R> + 'a)>;

pin_project! {
    /// Takes the call's turn, and polls the body unless a fault takes its place.
    pub struct Running<F, R, T, E> {
        // First, so that the calls inside the body are closed before this one.
        #[pin]
        body: F,
        progress: Box<Progress<R, T, E>>,
    }
}

/// It is boxed so that the futures of a program that runs no scenario stay small.
struct Progress<R, T, E> {
    outcome: Option<Outcome<R, T, E>>,
    call: Option<Box<dyn Call>>,
    entered: bool,
    leaving: Option<Leaving<R>>,
}

impl Arriving {
    /// Announces the call. The result must be awaited at once.
    pub fn run_async<F, R, T, E>(self, outcome: Outcome<R, T, E>, body: F) -> Running<F, R, T, E> {
        Running { body, progress: Progress::new(self, outcome) }
    }
}

impl<F: Future<Output = R>, R, T, E> Future for Running<F, R, T, E> {
    type Output = Ran<R, T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.progress.poll(this.body, cx)
    }
}

impl<R, T, E> Progress<R, T, E> {
    #[cold]
    #[inline(never)]
    fn new(arriving: Arriving, outcome: Outcome<R, T, E>) -> Box<Self> {
        let call = arriving.announce(&outcome, true);
        Box::new(Self { outcome: Some(outcome), call, entered: false, leaving: None })
    }

    #[inline(never)]
    fn poll(&mut self, mut body: Body<'_, R>, cx: &mut Context<'_>) -> Poll<Ran<R, T, E>> {
        if let Some(call) = self.call.as_mut().filter(|_| !self.entered) {
            let entry = ready!(call.poll_enter(cx));
            self.entered = true;
            if let Some(call) = self.call.take_if(|_| !matches!(entry, Entry::Run)) {
                return Poll::Ready(Ran::skipped(self.outcome(), call, entry));
            }
        }
        let out = ready!(match &self.call {
            Some(call) => backend::within(&**call, || body.as_mut().poll(cx)),
            None => body.poll(cx),
        });
        Poll::Ready(Ran::returned(self.outcome(), self.call.take(), out))
    }

    #[inline(never)]
    fn poll_to_end(&mut self, body: Body<'_, R>, cx: &mut Context<'_>) -> Poll<R> {
        let leaving = match &mut self.leaving {
            Some(leaving) => leaving,
            None => {
                let ran = ready!(self.poll(body, cx));
                self.leaving.insert(ran.finish_async(Type::NEW.options()))
            }
        };
        Pin::new(leaving).poll(cx)
    }

    fn outcome(&mut self) -> Outcome<R, T, E> {
        self.outcome.take().expect("a site is not polled after it has returned")
    }
}

/// Waits out a fault that follows the body, and then gives the caller its answer.
pub struct Leaving<R> {
    out: Option<Held<R>>,
    call: Option<Box<dyn Call>>,
}

impl<R, T, E> Ran<R, T, E> {
    /// Settles the caller's answer. The result must be awaited at once.
    #[inline(never)]
    pub fn finish_async(self, options: Options<'_, R>) -> Leaving<R> {
        let (call, out) = self.answer(options);
        Leaving { out: Some(Held(out)), call }
    }
}

impl<R> Unpin for Leaving<R> {}

impl<R> Future for Leaving<R> {
    type Output = R;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        if let Some(call) = &mut self.call {
            ready!(call.poll_leave(cx));
        }
        self.call = None;
        Poll::Ready(self.out.take().expect("a site is not polled after it has returned").0)
    }
}

pin_project! {
    /// Both halves in one, for a site with no function to call between them. It saves the site an
    /// `await`, which is most of what a shim costs to compile.
    pub struct Calling<F, R, T, E> {
        #[pin]
        body: F,
        progress: Box<Progress<R, T, E>>,
    }
}

impl Arriving {
    /// Announces the call. The result must be awaited at once.
    pub fn call_async<F, R, T, E>(self, outcome: Outcome<R, T, E>, body: F) -> Calling<F, R, T, E> {
        Calling { body, progress: Progress::new(self, outcome) }
    }
}

impl<F: Future<Output = R>, R, T, E> Future for Calling<F, R, T, E> {
    type Output = R;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let this = self.project();
        this.progress.poll_to_end(this.body, cx)
    }
}

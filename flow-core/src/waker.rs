//! A waker made from a closure.

use std::task::Waker;

/// A waker that calls `wake`.
pub fn waker(wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);

    impl<F: Fn() + Send + Sync + 'static> std::task::Wake for Call<F> {
        fn wake(self: std::sync::Arc<Self>) {
            self.0();
        }

        fn wake_by_ref(self: &std::sync::Arc<Self>) {
            self.0();
        }
    }

    std::sync::Arc::new(Call(wake)).into()
}

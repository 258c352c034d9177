//! A computation made from a closure over one value for each key.

use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::{Computation, Context, Data, Fallible, KeyType, Record, Setup, Timestamp, ValueState};

type Handle<T, S, I> = Arc<dyn Fn(T, Timestamp, &mut Option<S>) -> Fallible<I> + Send + Sync>;

pub(crate) struct Closure<K, T, S, I> {
    handle: Handle<T, S, I>,
    state: ValueState<S>,
    key: PhantomData<fn(K)>,
}

impl<K: KeyType, T: Data, S: Data, I: IntoIterator<Item: Record> + 'static> Closure<K, T, S, I> {
    pub(crate) fn new(setup: &mut Setup<Self>, handle: Handle<T, S, I>) -> Fallible<Self> {
        Ok(Self { handle, state: setup.value("state")?, key: PhantomData })
    }
}

impl<K: KeyType, T: Data, S: Data, I: IntoIterator<Item: Record> + 'static> Computation
    for Closure<K, T, S, I>
{
    type Key = K;
    type Input = T;
    type Output = I::Item;

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let mut state = self.state.take(ctx);
        let outputs = (self.handle)(record, ctx.time(), &mut state);
        // Also after an error, or a bad row would cost its key all that came before.
        if let Some(state) = state {
            self.state.set(ctx, state);
        }
        outputs?.into_iter().for_each(|output| ctx.emit(output));
        Ok(())
    }
}

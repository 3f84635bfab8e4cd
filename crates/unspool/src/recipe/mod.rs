//! Datasets that are made of others in place. Each is a [`RecordSource`](crate::access::RecordSource).

mod measured;

#[expect(unused_imports)]
pub(crate) use measured::measured;

//! `Debug` for types whose contents cannot or must not be shown.

/// Gives a type that holds functions, records or secrets a `Debug` that shows its name alone.
#[doc(hidden)]
#[macro_export]
macro_rules! debug_by_name {
    ($(<$($parameter:ident $(: $bound:path)?),+>)? for $name:ident $(<$($argument:tt),+>)?) => {
        impl $(<$($parameter $(: $bound)?),+>)? std::fmt::Debug for $name $(<$($argument),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

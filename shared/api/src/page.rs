//! Pages of a list.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// A page may be short or empty before the list ends: only a null cursor ends it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// Declares a list's query: its filters, `limit` and `cursor`.
macro_rules! paged {
    ($(#[$meta:meta])* pub struct $name:ident { $($filters:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            $($filters)*
            #[param(minimum = 1, maximum = 250, default = 50)]
            pub limit: Option<usize>,
            /// The `next_cursor` of the page before.
            pub cursor: Option<String>,
        }

        impl $name {
            pub fn paging(&self) -> $crate::Paging {
                $crate::Paging { limit: self.limit, cursor: self.cursor.clone() }
            }

            /// The query without its `limit` and `cursor`.
            pub fn filters(&self) -> Self {
                let mut filters = self.clone();
                (filters.limit, filters.cursor) = (None, None);
                filters
            }
        }
    };
}
pub(crate) use paged;

paged! {
    pub struct Paging {}
}

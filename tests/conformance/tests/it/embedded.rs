//! SQLite, the queue in memory and the key file.

use hookspan_embedded::Data;
use tempfile::TempDir;

/// The folder is a temporary of the statement that runs a case, so it lasts until the case ends.
fn open(folder: &TempDir) -> Data {
    Data::open(folder.path()).expect("a new folder opens")
}

fn folder() -> TempDir {
    TempDir::new().expect("there is a temporary folder")
}

mod table {
    hookspan_conformance::table_suite!(super::open(&super::folder()).table);
}

mod vault {
    hookspan_conformance::vault_suite!(super::open(&super::folder()).vault);
}

mod queue {
    use std::sync::Arc;

    use hookspan_conformance::Queues;
    use hookspan_core::flow::Caps;
    use hookspan_embedded::MemoryQueue;

    fn queues() -> Queues<MemoryQueue> {
        let inbox = MemoryQueue::new(Caps { first: 4, endpoint: 8, project: 8, total: 16 });
        Queues { queue: Arc::new(inbox.clone()), inbox }
    }

    hookspan_conformance::queue_suite!(queues());
}

//! Reads names and lines in the background while the target still runs.

use super::Image;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use whycpu_address::LinkAddress;

const BATCH_INTERVAL: Duration = Duration::from_millis(2);

/// A thread that does ahead of time what [`crate::Catalog::finish`] would do at the end.
///
/// It inherits the signal mask of the thread that starts it. Dropping it does not wait.
#[derive(Clone, Debug)]
pub struct Preparer(mpsc::Sender<(Arc<Image>, LinkAddress)>);

impl Preparer {
    /// Starts the thread. If that is refused, the work is left to the end.
    pub fn start() -> Self {
        let (sender, requests) = mpsc::channel::<(Arc<Image>, LinkAddress)>();
        let _ = std::thread::Builder::new().name("symbols".into()).spawn(move || {
            while let Ok(first) = requests.recv() {
                for (image, address) in std::iter::once(first).chain(requests.try_iter()) {
                    image.named_bounds(address).and_then(|part| image.split_from(part.start));
                    image.lines_at(address);
                }
                // Waking this thread for each request would cost the sender more than the request does.
                std::thread::sleep(BATCH_INTERVAL);
            }
        });
        Self(sender)
    }

    /// Announces that the function at `address` will have sites.
    pub fn prepare(&self, image: &Arc<Image>, address: LinkAddress) {
        let _ = self.0.send((image.clone(), address));
    }
}

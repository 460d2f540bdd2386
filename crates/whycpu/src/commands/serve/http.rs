//! The HTTP side of `serve`: one thread, and a bound on everything that a client controls.

use super::scrape::Exporter;
use crate::console;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::net::TcpListener;
use tokio::net::unix::pipe;
use tokio::task::{self, JoinHandle, LocalSet};
use tokio::time;
use whycpu_linux::signals::Interrupts;
use whycpu_render::prometheus::Dialect;

/// One more connection closes the one that has gone longest without a request, so idle ones lock nobody out.
const MAX_CONNECTIONS: usize = 128;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// How long a connection may take to send a request's head, or lie idle before it.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

type Shared = Rc<RefCell<Exporter>>;

/// Answers scrapes until an interrupt arrives.
pub fn serve(listener: std::net::TcpListener, exporter: Exporter, window: Duration) -> io::Result<()> {
    let interrupts = Interrupts::catch()?;
    listener.set_nonblocking(true)?;
    console::note(&format!("Serving http://{}/metrics", listener.local_addr()?));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let exporter = Rc::new(RefCell::new(exporter));
        task::spawn_local(accept(TcpListener::from_std(listener)?, exporter.clone()));
        let interrupted = pipe::Receiver::from_owned_fd_unchecked(interrupts.as_fd().try_clone_to_owned()?)?;
        while time::timeout(window, interrupted.readable()).await.is_err() {
            exporter.borrow_mut().turn_window();
        }
        Ok(())
    })
}

async fn accept(listener: TcpListener, exporter: Shared) {
    let mut connections: Vec<(Rc<Cell<Instant>>, JoinHandle<_>)> = Vec::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_REQUEST_BYTES)
        .half_close(true);
    loop {
        let accepted = listener.accept().await;
        connections.retain(|(_, task)| !task.is_finished());
        if connections.len() >= MAX_CONNECTIONS || accepted.is_err() {
            let stalest = connections.iter().min_by_key(|(last_request, _)| last_request.get());
            if let Some((_, task)) = stalest {
                task.abort();
            }
        }
        let Ok((stream, _)) = accepted else {
            time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let last_request = Rc::new(Cell::new(Instant::now()));
        let (exporter, stamp) = (exporter.clone(), last_request.clone());
        let service = service_fn(move |request| {
            stamp.set(Instant::now());
            std::future::ready(Ok::<_, Infallible>(answer(&request, &mut exporter.borrow_mut())))
        });
        connections
            .push((last_request, task::spawn_local(http.serve_connection(TokioIo::new(stream), service))));
        // The new connection gets its turn, and the closed one its end, before the next is taken.
        task::yield_now().await;
    }
}

fn answer(request: &Request<Incoming>, exporter: &mut Exporter) -> Response<String> {
    let plain = |status, text: &str| respond(status, "text/plain; charset=utf-8", text.to_owned());
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        let mut refusal = plain(StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n");
        refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return refusal;
    }
    let directions = "whycpu serves its counters at /metrics.\n";
    match request.uri().path() {
        "/metrics" => {
            let mut accepted =
                request.headers().get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
            let open = accepted.any(|types| types.contains("application/openmetrics-text"));
            let dialect = if open { Dialect::OpenMetrics } else { Dialect::Prometheus };
            match exporter.scrape(request.uri().query().unwrap_or_default(), dialect) {
                Ok(text) => respond(StatusCode::OK, dialect.content_type(), text),
                Err(mistake) => plain(StatusCode::BAD_REQUEST, &mistake),
            }
        }
        "/" => plain(StatusCode::OK, directions),
        _ => plain(StatusCode::NOT_FOUND, directions),
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

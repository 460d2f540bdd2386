//! The HTTP side of `serve`: one thread, another for each profile, and a bound on everything that a client controls.

use super::profiles::Profiler;
use super::scrape::Exporter;
use crate::console;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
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

const PROFILE_PATH: &str = "/debug/pprof/profile";

type Answer = Response<Full<Bytes>>;

/// What is served.
pub struct Endpoints {
    /// The counters, unless there are no rights to them.
    pub exporter: Option<RefCell<Exporter>>,
    pub profiler: Profiler,
}

/// Answers scrapes until an interrupt arrives.
pub fn serve(listener: std::net::TcpListener, endpoints: Endpoints, window: Duration) -> io::Result<()> {
    let interrupts = Interrupts::catch()?;
    listener.set_nonblocking(true)?;
    for (path, is_served) in
        [("/metrics", endpoints.exporter.is_some()), (PROFILE_PATH, endpoints.profiler.is_enabled())]
    {
        if is_served {
            console::note(&format!("Serving http://{}{path}", listener.local_addr()?));
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let endpoints = Rc::new(endpoints);
        task::spawn_local(accept(TcpListener::from_std(listener)?, endpoints.clone()));
        let interrupted = pipe::Receiver::from_owned_fd_unchecked(interrupts.as_fd().try_clone_to_owned()?)?;
        while time::timeout(window, interrupted.readable()).await.is_err() {
            endpoints.exporter.iter().for_each(|exporter| exporter.borrow_mut().turn_window());
        }
        Ok(())
    })
}

async fn accept(listener: TcpListener, endpoints: Rc<Endpoints>) {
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
        let (endpoints, stamp) = (endpoints.clone(), last_request.clone());
        let service = service_fn(move |request| {
            stamp.set(Instant::now());
            let (endpoints, stamp) = (endpoints.clone(), stamp.clone());
            async move { Ok::<_, Infallible>(answer(&request, &endpoints, &stamp).await) }
        });
        connections
            .push((last_request, task::spawn_local(http.serve_connection(TokioIo::new(stream), service))));
        // The new connection gets its turn, and the closed one its end, before the next is taken.
        task::yield_now().await;
    }
}

/// `last_request` is when the connection was last in use.
async fn answer(request: &Request<Incoming>, endpoints: &Endpoints, last_request: &Cell<Instant>) -> Answer {
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        let mut refusal = plain(StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n");
        refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return refusal;
    }
    let directions =
        "whycpu serves its counters at /metrics, and with --profile, profiles at /debug/pprof/profile.\n";
    match (request.uri().path(), &endpoints.exporter) {
        ("/metrics", Some(exporter)) => metrics(request, &mut exporter.borrow_mut()),
        ("/metrics", None) => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "whycpu may not count whole CPUs here.\n")
        }
        (PROFILE_PATH, _) => profile(request, &endpoints.profiler, last_request).await,
        ("/", _) => plain(StatusCode::OK, directions),
        _ => plain(StatusCode::NOT_FOUND, directions),
    }
}

fn metrics(request: &Request<Incoming>, exporter: &mut Exporter) -> Answer {
    let mut accepted = request.headers().get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let open = accepted.any(|types| types.contains("application/openmetrics-text"));
    let dialect = if open { Dialect::OpenMetrics } else { Dialect::Prometheus };
    match exporter.scrape(request.uri().query().unwrap_or_default(), dialect) {
        Ok(text) => respond(StatusCode::OK, dialect.content_type(), text.into()),
        Err(mistake) => plain(StatusCode::BAD_REQUEST, &mistake),
    }
}

async fn profile(request: &Request<Incoming>, profiler: &Profiler, last_request: &Cell<Instant>) -> Answer {
    let file = |bytes| respond(StatusCode::OK, "application/octet-stream", bytes);
    let job = match profiler.grant(request.uri().query().unwrap_or_default()) {
        Ok(_) if request.method() == Method::HEAD => return file(Vec::new()),
        Ok(job) => job,
        Err((status, text)) => return plain(status, &text),
    };
    // A connection that waits for its profile is not idle.
    last_request.set(Instant::now() + job.duration);
    match task::spawn_blocking(|| job.run()).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(bytes) => file(bytes),
        Err(error) => plain(StatusCode::SERVICE_UNAVAILABLE, &format!("No profile: {error:#}.\n")),
    }
}

fn plain(status: StatusCode, text: &str) -> Answer {
    let mut response = respond(status, "text/plain; charset=utf-8", text.into());
    // `go tool pprof` shows the text of an error only with this header.
    response.headers_mut().insert("x-go-pprof", HeaderValue::from_static("1"));
    response
}

fn respond(status: StatusCode, content_type: &'static str, body: Vec<u8>) -> Answer {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

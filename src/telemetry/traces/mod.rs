//! OpenTelemetry traces. They do not go through `tracing`, so log lines and spans cannot leak into each other.

mod collector;
mod span;
mod variables;

use std::{sync::OnceLock, time::Duration};

use collector::Collector;
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::{SdkTracer, SdkTracerProvider},
};
pub use span::Span;
#[cfg(any(test, fuzzing))]
pub use span::trace_in;
use variables::ExportSettings;

use super::metrics;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Unset while tracing is off.
static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Dropping it exports the last spans, and blocks for `FLUSH_TIMEOUT` at most.
pub struct Exporter(SdkTracerProvider);

/// Starts to export spans if the `OTEL_*` variables ask for it. Call it outside any runtime.
///
/// A mistake in them is only logged. They are often set for a whole cluster, and must not take a site down.
pub fn init() -> Option<Exporter> {
    let started = ExportSettings::read().and_then(|settings| settings.map(start).transpose());
    started.inspect_err(|cause| tracing::error!("no traces are exported: {cause}")).ok()?
}

fn start(settings: ExportSettings) -> Result<Exporter, String> {
    let exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(Collector::new(&settings).map_err(|error| error.to_string())?)
        .with_endpoint(settings.url.to_string())
        .with_protocol(settings.protocol)
        .with_timeout(settings.timeout)
        .build()
        .map_err(|error| error.to_string())?;
    let provider = SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build();
    TRACER.get_or_init(|| provider.tracer("oncegate"));
    for result in ["ok", "failed"] {
        metrics::TRACE_EXPORTS.with_label_values(&[result]);
    }
    tracing::info!("traces are exported");
    Ok(Exporter(provider))
}

/// Later attributes replace earlier ones.
fn resource() -> Resource {
    Resource::builder_empty()
        .with_service_name("oncegate")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_detectors(&[Box::new(TelemetryResourceDetector), Box::new(EnvResourceDetector::new())])
        .with_attributes(variables::get("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if self.0.shutdown_with_timeout(FLUSH_TIMEOUT).is_err() {
            tracing::warn!("the collector did not take the last spans in time");
        }
    }
}

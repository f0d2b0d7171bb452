// Sends the AI SDK's spans to OTEL_EXPORTER_OTLP_ENDPOINT, or else to port 4318, where `loopwatch serve` listens.
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { registerTelemetry } from "ai";

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "shop" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
registerTelemetry(new OpenTelemetry());

// Without this, a short program ends before its last spans are sent.
process.once("beforeExit", () => provider.shutdown().catch((error) => console.error(`Spans were not sent: ${error}`)));

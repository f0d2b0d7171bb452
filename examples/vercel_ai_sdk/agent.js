// The tool hides a timeout in its result (FDB-003), and the agent answers as if all were well (FDB-009).
import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";

const findParcel = tool({
  description: "Finds the parcel of an order.",
  inputSchema: z.object({ order: z.string() }),
  execute: async () => ({ status: "error", error: "the carrier timed out" }),
});

// A script stands in for the model, so that no key is needed.
const reply = (finish, part) => ({
  content: [part],
  finishReason: { unified: finish },
  usage: { inputTokens: { total: 40 }, outputTokens: { total: 10 } },
  warnings: [],
});
const script = [
  reply("tool-calls", { type: "tool-call", toolCallId: "call_1", toolName: "find_parcel", input: '{"order":"A17"}' }),
  reply("stop", { type: "text", text: "Your parcel will arrive tomorrow." }),
];

const { text } = await generateText({
  model: new MockLanguageModelV4({ doGenerate: async () => script.shift() }),
  tools: { find_parcel: findParcel },
  stopWhen: stepCountIs(5),
  prompt: "Where is order A17?",
  telemetry: { functionId: "support" }, // the agent's name in loopwatch
});
console.log(text);

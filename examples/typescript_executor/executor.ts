// An executor with two tasks, on plain kafkajs: node executor.js HOST:PORT PREFIX NODE
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Kafka, logLevel } from "kafkajs";
import type { Command } from "./command";
import type { Event } from "./event";

const [brokers, prefix, node] = process.argv.slice(2);
const job = "web";
const kafka = new Kafka({ brokers: brokers.split(","), logLevel: logLevel.ERROR });
const producer = kafka.producer({ allowAutoTopicCreation: false });
const consumer = kafka.consumer({ groupId: `${prefix}-executor-${node}`, maxWaitTimeInMs: 500 });

const running = new Map(["a", "b"].map((task) => [task, spawn("sleep", ["600"])]));

async function publish(event: Event) {
  const ofJob = event.type === "status" || event.type === "ack" ? event.job : undefined;
  const messages = [{ key: ofJob || node, value: JSON.stringify(event) }];
  await producer.send({ topic: `${prefix}.${ofJob ? "events" : "cluster"}`, messages });
}

function inventory(): Event {
  return { type: "inventory", node, tasks: [...running.keys()].map((task) => ({ job, task })) };
}

async function obey(command: Command) {
  if (command.node !== node || command.witness || Date.parse(command.expires) < Date.now()) return;
  if (command.action !== "kill" && command.action !== "probe") return;
  if (command.task === undefined) {
    await publish(inventory());
  } else {
    // The types know that a command for a task has all three.
    const attempt: { job: string; task: string; attempt: number } = command;
    const child = attempt.job === job && attempt.attempt === 0 ? running.get(attempt.task) : undefined;
    if (child && command.action === "kill") {
      child.kill("SIGKILL");
      await once(child, "exit");
    }
    const state = !child ? "lost" : command.action === "kill" ? "killed" : "running";
    await publish({ type: "status", job: attempt.job, task: attempt.task, attempt: attempt.attempt, node, state });
  }
  await publish({ type: "ack", job: command.job, node, command: command.id, result: "done" });
}

async function main() {
  for (const [task, child] of running) {
    child.on("exit", (code) => {
      running.delete(task);
      if (!child.killed) publish({ type: "status", job, task, node, state: code === 0 ? "complete" : "failed" });
    });
  }
  await producer.connect();
  await consumer.connect();
  // From the end, since trueup sends again what is still needed.
  await consumer.subscribe({ topic: `${prefix}.actions`, fromBeginning: false });
  await consumer.run({ autoCommit: false, eachMessage: ({ message }) => obey(JSON.parse(String(message.value))) });
  for (const task of running.keys()) await publish({ type: "status", job, task, node, state: "running" });
  await publish(inventory());
  setInterval(() => publish({ type: "heartbeat", node }), 5000);
}

main();

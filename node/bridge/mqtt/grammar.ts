/** The grammar of `reach bridge mqtt`. */
import type { Command } from 'commander'
import { collect } from '../../cli/arguments.ts'
import { examples } from '../../cli/grammar.ts'

export function addMqttBridge(bridge: Command): void {
  bridge
    .command('mqtt')
    .description('make tasks of the messages on MQTT topics, and let MQTT workers provide capabilities')
    .argument('<url>', 'an MQTT 5 broker, as in mqtt://host:1883')
    .option('--feed <topic=capability>', 'make a task of each message on the topic (repeatable)', collect)
    .option('--serve <capability=topic>', 'provide the capability by the workers on the topic (repeatable)', collect)
    .option('--format <format>', 'of payloads: json (default), text or bytes; for workers, also messages')
    .option('--with-topic', "a feed's input is { topic, payload }")
    .option('--ordered', 'the tasks of one topic run one at a time, in order')
    .option('--key-field <name>', 'a field that identifies a payload, so that a repeat runs once')
    .option('--idempotent', "running a worker's job twice is harmless, so it may be retried")
    .option('--reply-within <duration>', 'a worker that is silent for this long counts as lost')
    .option('--username <name>', 'for the broker')
    .option('--password-file <file>', 'holds the password')
    .option('--ca <file>', "the authorities that may sign the broker's certificate")
    .option('--client-id <text>', 'begins the id of each connection (default: reach)')
    .addHelpText(
      'after',
      '\nIt needs the package "mqtt": npm install mqtt@5\n' +
        examples(
          'reach bridge mqtt mqtt://127.0.0.1 --feed "sensors/+/alarm=alarm.handle" --with-topic',
          'reach bridge mqtt mqtt://127.0.0.1 --serve label.print=printers/jobs --reply-within 30s'
        )
    )
    .action(async (url, options) => (await import('./command.ts')).bridgeMqtt(url, options))
}

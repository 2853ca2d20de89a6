import type { Pod } from '../../../shared/kube/api.js';
import type { Engine, Subject } from '../../core/model/engine.js';
import { compareVersions } from '../../core/model/versions.js';
import { Links } from '../../net/links.js';
import { answerOf, withInitialRetries } from '../answer.js';
import { answersIn, askPods, paced, podIn } from '../ask-pods.js';
import { mayPublish, NatsLink, type Rights } from './client.js';
import { judge } from './judge.js';
import { Monitor, type RaftView, type NatsServer } from './monitor.js';
import type { NatsSettings } from './recognise.js';

const GAP_MS = 150;
const RIGHTS_MS = 1500;
const STEP_DOWN_MS = 6000;
/** How long a login's rights are cached. Each refused try is a line in the server's log. */
const RIGHTS_AGE_MS = 60_000;
/** A server that is slow or stopping says nothing of the login, so that is asked again sooner. */
const RIGHTS_RETRY_MS = 6000;

interface Account {
  links: Links<NatsLink>;
  rights?: Rights;
  askAgainAt: number;
}

export class NatsEngine implements Engine {
  readonly handOverMs = 15_000;
  private readonly monitor: Monitor;
  private readonly podsByServer = new Map<string, string>();
  private readonly accounts: Account[];
  /** The client port refuses TLS unless it is set up for it. */
  private wantsTls = false;

  constructor(private readonly settings: NatsSettings) {
    this.monitor = new Monitor(settings);
    this.accounts = settings.logins.map((login) => ({
      links: new Links({ login, tls: settings.tls }, (pod, port, credentials) =>
        NatsLink.open(pod, port, { ...credentials, tls: this.wantsTls ? credentials.tls : undefined }),
      ),
      askAgainAt: -Infinity,
    }));
  }

  readonly observe = withInitialRetries(
    paced(GAP_MS, async (subject) => {
      const asked = await askPods(subject, (pod) => this.monitor.ask(pod));
      const answers = answersIn(asked);
      for (const { name, value } of answers) this.podsByServer.set(value.name, name);
      for (const { links } of this.accounts) links.keep(subject.pods);
      const source = answers.find(({ pod, value }) => value.groups.length > 0 && !pod.metadata?.deletionTimestamp);
      if (source) await this.learnRights(source.pod, source.value);
      return judge(asked, this.podsByServer, (group) => this.accountFor(group) !== undefined);
    }),
  );

  async handOver(subject: Subject, from: string, candidates: string[]): Promise<void> {
    const pod = podIn(subject, from);
    const server = await this.monitor.ask(pod);
    await this.learnRights(pod, server);
    const ranked = candidates.flatMap((name) =>
      [...this.podsByServer].flatMap(([known, at]) => (at === name ? known : [])),
    );
    const canChoose = compareVersions(server.version, '2.11') >= 0;
    const stepDown = async (group: RaftView): Promise<void> => {
      const preferred = canChoose ? ranked.find((name) => group.replicas.some((one) => one.name === name)) : undefined;
      const links = this.accountFor(group)?.links;
      const sent = links?.use(pod, this.settings.port, STEP_DOWN_MS, (link) =>
        link.stepDown(group.stepDown, preferred),
      );
      const answer = sent && (await answerOf(sent));
      if (answer && !answer.ok) throw new Error(`the leader of ${group.label} did not step down: ${answer.detail}`);
    };
    const led = server.groups.filter(({ leader, replicas }) => leader === server.name && replicas.length > 0);
    const isMeta = ({ stepDown: subjectName }: RaftView): boolean => subjectName.includes('.META.');
    await Promise.all(led.filter((group) => !isMeta(group)).map(stepDown));
    // Last, since no other group steps down while the meta group has no leader.
    await Promise.all(led.filter(isMeta).map(stepDown));
  }

  close(): void {
    this.monitor.close();
    for (const { links } of this.accounts) links.close();
  }

  /** The login that moves this group's leader. Undefined if that is left to the server's stop. */
  private accountFor({ account, stepDown, stepsDownSlowly }: RaftView): Account | undefined {
    if (stepsDownSlowly) return undefined;
    return this.accounts.find(({ rights }) => rights?.account === account && mayPublish(rights, stepDown));
  }

  private async learnRights(pod: Pod, { wantsTls }: NatsServer): Promise<void> {
    this.wantsTls = wantsTls;
    const due = this.accounts.filter(({ askAgainAt }) => performance.now() > askAgainAt);
    await Promise.all(
      due.map(async (account) => {
        const answer = await answerOf(account.links.use(pod, this.settings.port, RIGHTS_MS, (link) => link.rights()));
        const isConclusive = answer.ok || answer.loginRefused;
        if (isConclusive) account.rights = answer.ok ? answer.value : undefined;
        account.askAgainAt = performance.now() + (isConclusive ? RIGHTS_AGE_MS : RIGHTS_RETRY_MS);
      }),
    );
  }
}

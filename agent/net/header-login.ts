// A login that is a policy's HTTP headers.
import type { Headers } from '../../shared/policy/calls.js';
import type { SecretKey } from '../../shared/policy/values.js';
import type { Access } from '../cluster/access.js';
import { sourceOf } from '../cluster/credential.js';
import { secretsIn } from './calls.js';
import type { HttpRequest, HttpResponse, PodHttp } from './http.js';
import { Login, LoginRefused } from './login.js';

export type HeaderLogin = Login<Record<string, string>>;

export const isRefusedLogin = (status: number): boolean => status === 401 || status === 403;

/** `previousPassword` stands in for each header's Secret in turn. */
export function headerLogin(
  access: Access,
  servers: string,
  { headers = {}, previousPassword }: { headers?: Headers; previousPassword?: SecretKey },
): HeaderLogin {
  const read = async (from: Headers, fresh: boolean): Promise<Record<string, string>> => {
    const entries = Object.entries(from).map(async ([name, value]) => {
      const text =
        typeof value === 'string' ? value : value.prefix + (await access.secret(value.secret, fresh)).trimEnd();
      return [name, text] as const;
    });
    return Object.fromEntries(await Promise.all(entries));
  };
  const earlier = Object.entries(headers).flatMap(([name, value]) =>
    typeof value === 'string' || !previousPassword
      ? []
      : [{ ...headers, [name]: { ...value, secret: previousPassword } }],
  );
  const secrets = secretsIn({ headers });
  return new Login(
    {
      // Calls with other headers may be for another user, and must not borrow this one's.
      servers: `${servers}/${JSON.stringify(headers)}`,
      secrets: secretsIn({ headers, previousPassword }),
      origin: secrets.length > 0 ? sourceOf({ secrets }) : undefined,
      current: (fresh) => read(headers, fresh),
      previous: (fresh) => Promise.all(earlier.map((one) => read(one, fresh))),
    },
    access.logins,
  );
}

class RefusedRequest extends LoginRefused {
  constructor(readonly response: HttpResponse) {
    super(`HTTP ${response.status}`);
  }
}

/** A refusal of every login is returned like any other response, since a policy may count its status as a yes. */
export async function sendWith(http: PodHttp, login: HeaderLogin, request: HttpRequest): Promise<HttpResponse> {
  // With no Secret, there is no other login to try.
  if (login.secrets.length === 0) return http.send({ ...request, headers: await login.current() });
  try {
    return await login.attempt(request.pod, async (headers) => {
      const response = await http.send({ ...request, headers });
      if (isRefusedLogin(response.status)) throw new RefusedRequest(response);
      return response;
    });
  } catch (error) {
    if (error instanceof RefusedRequest) return error.response;
    throw error;
  }
}

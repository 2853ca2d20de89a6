// A dual-stack pod has two addresses, and other programs write an IPv6 address in several ways.
import { isIPv4, isIPv6, SocketAddress } from 'node:net';
import type { Pod } from './kube/api.js';

/** One spelling for each IP: no brackets or zone, zeros compressed, and `::ffff:a.b.c.d` as IPv4. A name is left as it is. */
export function canonicalAddress(host: string): string {
  if (isIPv4(host)) return host;
  const bare = host.replace(/^\[(.*)\]$/, '$1').replace(/%.*/, '');
  if (!isIPv6(bare)) return isIPv4(bare) ? bare : host;
  return new SocketAddress({ address: bare, family: 'ipv6' }).address.replace(/^::ffff:(?=\d+\.)/, '');
}

export const isLoopback = (host: string): boolean => /^(127\.|localhost$|::1$)/.test(host);

/** False if either is missing. */
export const sameAddress = (a: string | undefined, b: string | undefined): boolean =>
  !!a && !!b && canonicalAddress(a) === canonicalAddress(b);

/** All of a pod's IPs in canonical form, the primary one first. */
export function addressesOf({ status }: Pod): string[] {
  const ips = [status?.podIP, ...(status?.podIPs ?? []).map(({ ip }) => ip)];
  return [...new Set(ips.flatMap((ip) => (ip ? [canonicalAddress(ip)] : [])))];
}

export const hasAddress = (pod: Pod, host: string | undefined): boolean =>
  host !== undefined && addressesOf(pod).includes(canonicalAddress(host));

/** A host as a URL takes it: an IPv6 address goes in brackets. */
export const urlHost = (host: string): string => (isIPv6(host) ? `[${host}]` : host);

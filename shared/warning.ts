import type { Finding } from './protocol/views.js';

export const warning = (check: string, message: string, remedy?: string): Finding => ({
  check,
  level: 'warning',
  message,
  remedy,
});

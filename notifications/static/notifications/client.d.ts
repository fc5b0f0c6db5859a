export interface Party {
  id: string | null;
  name: string;
  url: string | null;
}

export interface Actor extends Party {
  image: string | null;
}

export interface Action {
  name: string;
  label: string;
  primary: boolean;
}

export interface Answer {
  action: string;
  text: string;
  at: string;
}

/** A notification, as the API gives it. Times are ISO 8601, and texts are plain text, never HTML. */
export interface Notification {
  id: string;
  event_id: number;
  type: string;
  text: string;
  body: string | null;
  actor: Actor | null;
  subject: Party | null;
  topic: string | null;
  tenant: { id: string; name: string } | null;
  payload: Record<string, unknown>;
  payload_version: number;
  links: { web: string | null; mobile: string | null; email: string | null };
  actions: Action[];
  answer: Answer | null;
  /** Whether `reply` takes a text for it. */
  can_reply: boolean;
  /** The list is ordered by this, highest first. */
  position: number;
  created_at: string;
  read_at: string | null;
  archived_at: string | null;
  snoozed_until: string | null;
  expires_at: string | null;
  bundle_key: string | null;
  /** Only with the filter `bundled`. */
  bundle_size?: number;
}

export interface Watch {
  id: number;
  /** As "app.model:id". */
  value: string;
  name: string;
  url: string | null;
  tenant: string | null;
  automatic: boolean;
}

export interface Watches {
  results: Watch[];
  /** The URL of the next page, which holds its `cursor`. */
  next: string | null;
}

/** A refusal. `status` is 0 and `code` is "offline" when no answer came. */
export class ApiError extends Error {
  private constructor();
  status: number;
  code: string;
  errors: { field: string; message: string }[];
}

export interface Credentials {
  /** A function is asked before each request, so it can renew a token. Without any, the login cookie is used. */
  headers?: HeadersInit | (() => HeadersInit | Promise<HeadersInit>);
  /** "include" sends the cookie to another origin. */
  credentials?: RequestCredentials;
}

export type Query = Record<string, string | number | boolean | string[] | null | undefined>;

export interface Filters {
  unread?: boolean;
  archived?: boolean;
  snoozed?: boolean;
  /** One card for each bundle. A write then covers the members that the card stood for. */
  bundled?: boolean;
  /** The members of the bundle with this `bundle_key`. */
  bundle?: string;
  type?: string | string[];
  topic?: string;
  subject?: string;
  /** The size of a page. */
  limit?: number;
}

export interface InboxOptions extends Credentials {
  /** Where `notifications.urls` is included, or the URL of the list. By default, this site's root. */
  baseUrl?: string | URL;
  tenant?: string | number;
  filters?: Filters;
  /** With false no stream is opened, and the store catches up after its writes and on `refresh()`. */
  live?: boolean;
}

export interface Snapshot {
  /** The pages loaded so far, newest first, with the pending writes applied. */
  readonly items: readonly Notification[];
  readonly unreadCount: number;
  /** The unread count of each tenant that has one. Empty for a request that is confined to a tenant. */
  readonly tenants: Readonly<Record<string, number>>;
  readonly version: number;
  readonly hasMore: boolean;
  /** How many writes the server has yet to confirm. */
  readonly pending: number;
  readonly status: "loading" | "ready" | "offline" | "signedOut" | "failed";
  /** The last refusal, until the next write. */
  readonly error: ApiError | null;
}

/**
 * A write shows at once and waits while offline. Its promise resolves when the server accepts it.
 * If the server refuses, the write is taken back and the promise rejects with an `ApiError`.
 */
export interface Inbox {
  /** The first subscriber starts the loading and the stream, and the last to leave ends the stream. */
  subscribe: (listener: () => void) => () => void;
  getSnapshot: () => Snapshot;
  refresh: () => Promise<void>;
  loadMore: () => Promise<void>;
  markRead: (id: string | string[]) => Promise<void>;
  markUnread: (id: string) => Promise<void>;
  /** Leaves unread what has arrived since the snapshot. */
  markAllRead: () => Promise<void>;
  archive: (id: string) => Promise<void>;
  unarchive: (id: string) => Promise<void>;
  snooze: (id: string, until: Date | string) => Promise<void>;
  delete: (id: string) => Promise<void>;
  /** Takes back the last `delete` or `archive` of this id. */
  undo: (id: string) => Promise<void>;
  clear: () => Promise<void>;
  act: (id: string, action: string) => Promise<void>;
  /** Replies once, however often the request is tried. Keep the user's text until the promise resolves. */
  reply: (id: string, text: string, key?: string) => Promise<void>;
  /** This and the next three are plain requests, which do not wait while offline. */
  watches: (query?: { cursor?: string; limit?: number }) => Promise<Watches>;
  /** Takes a token from the site's `watch_token(user, obj)`. */
  watch: (token: string) => Promise<Watch>;
  /** Takes a token, or the `id` of a listed watch. */
  unwatch: (watch: string | number) => Promise<Watches>;
  /** Stops watching what this notification is about. */
  unwatchFrom: (id: string) => Promise<Watches>;
  /** Calls any other route, such as "/mutes", as this user and tenant. */
  request: <T = unknown>(method: string, path: string, input?: { query?: Query; body?: unknown }) => Promise<T>;
}

export function createInbox(options?: InboxOptions): Inbox;

/** One JSON request. A write carries the CSRF token of the `csrftoken` cookie, unless `headers` has one. */
export function request<T = unknown>(
  url: string | URL,
  options?: Credentials & { method?: string; query?: Query; body?: unknown; signal?: AbortSignal },
): Promise<T>;

export interface Count {
  count: number;
  version: number;
  tenants?: Record<string, number>;
  /** An opaque tag, which changes when another user or tenant is signed in. */
  inbox: string;
  /** When the connection that brought this count was opened, as `Date.now()` gives it. */
  askedAt: number;
}

/**
 * Follows the event stream at `url`, and reconnects by itself until it is closed.
 * Watchers with the same `url` and credentials share one connection, across tenants and tabs.
 */
export function watchCount(
  options: Credentials & {
    url: string | URL;
    query?: Query;
    onCount: (count: Count) => void;
    onStatus?: (status: "live" | "offline" | "signedOut", askedAt: number) => void;
    /** With false it stops asking after a sign-out, until another watcher or tab finds a login. */
    retrySignedOut?: boolean;
  },
): { reconnect: () => void; close: () => void };

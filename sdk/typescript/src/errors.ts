/** A call that did not succeed, even after any retries. */
export class WeirError extends Error {
  override name = "WeirError";
  /** Undefined if Weir was not reached. */
  readonly status?: number;
  /** A stable name for the problem, such as `lease_lost`. */
  readonly code?: string;
  readonly retryAfterSeconds: number;

  constructor(
    detail: string,
    about: { status?: number; code?: string; retryAfterSeconds?: number; cause?: unknown } = {},
  ) {
    super(detail, about);
    this.status = about.status;
    this.code = about.code;
    this.retryAfterSeconds = about.retryAfterSeconds ?? 0;
  }

  /** Whether waiting may cure it. */
  get mayPass(): boolean {
    return this.status === undefined || this.status === 408 || this.status === 429 || this.status >= 500;
  }
}

/** Hands the message back for a time. It spends no attempt, and keeps its place in its session. */
export class Retry extends Error {
  override name = "Retry";

  constructor(
    readonly afterSeconds: number,
    reason = "",
  ) {
    super(reason);
  }
}

/** Fails the message, and skips the retries that it has left. */
export class Permanent extends Error {
  override name = "Permanent";
}

export interface FailureOptions {
  /** Failures with the same one form one group, whatever their texts say. */
  fingerprint?: string;
  /** False skips the retries that are left. */
  retryable?: boolean;
  /** The wait before the next retry, if one is left. */
  delaySeconds?: number;
}

/** A failure in your own words. */
export class Failure extends Error {
  constructor(
    errorType: string,
    errorText: string,
    readonly options: FailureOptions = {},
  ) {
    super(errorText);
    this.name = errorType;
  }
}

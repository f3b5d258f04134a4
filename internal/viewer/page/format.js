// Numbers and times as text.

const minute = 60e9;
const hour = 60 * minute;

const grouped = new Intl.NumberFormat("en-US");

/** @param {number} n */
export function count(n) {
  return grouped.format(n);
}

/** @type {(n: number, one: string, many?: string) => string} */
export function plural(n, one, many = `${one}s`) {
  return `${count(n)} ${n === 1 ? one : many}`;
}

/**
 * Writes about three significant digits, with no trailing zeros.
 * @param {number} n
 */
function short(n) {
  return Math.abs(n) >= 100 ? count(Math.round(n)) : String(Number(n.toPrecision(3)));
}

/**
 * Writes n in the largest unit that suits it. Each unit is step times the one before.
 * @type {(n: number, step: number, units: string[]) => string}
 */
function scaled(n, step, units) {
  let value = n;
  let unit = 0;
  // A value that would be rounded up to the step takes the next unit too.
  while (Math.abs(value) >= step - 0.5 && unit < units.length - 1) {
    value /= step;
    unit++;
  }
  return `${short(value)} ${units[unit]}`.trim();
}

/** @param {number} ns */
export function duration(ns) {
  if (ns >= 2 * hour) return `${short(ns / hour)} h`;
  if (ns >= 2 * minute) return `${short(ns / minute)} min`;
  return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
}

/**
 * A duration, and its nanoseconds if rounding hides them.
 * @param {number} ns
 */
export function exactDuration(ns) {
  return Math.abs(ns) < 1000 ? duration(ns) : `${duration(ns)} (${count(ns)} ns)`;
}

/** @param {number} n */
export function bytes(n) {
  return scaled(n, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

/** @param {number} share from 0 to 1 */
export function percent(share) {
  return share > 0 && share < 0.001 ? "<0.1%" : `${Number((share * 100).toFixed(1))}%`;
}

/**
 * A value in a UCUM unit.
 * @type {(value: number, unit: string) => string}
 */
export function quantity(value, unit) {
  if (unit === "1") return percent(value);
  if (unit === "%") return percent(value / 100);
  if (unit === "Cel") return `${short(value)} °C`;
  if (unit === "By" || unit === "By/s") return bytes(value) + unit.slice(2);
  // A unit in braces is a word, which a prefix must not touch: "kW", but "k waves".
  const name = unit.replace(/[{}]/g, "");
  const gap = name === unit ? "" : " ";
  const multiples = ["k", "M", "G", "T"].map((prefix) => prefix + gap + name);
  return scaled(value, 1000, [name, ...multiples]);
}

/**
 * The local time of day, with 0 to 9 digits of the second in groups of three.
 * @type {(time: bigint, digits: number) => string}
 */
export function timeOfDay(time, digits) {
  const whole = new Date(Number(time / 1_000_000n)).toTimeString().slice(0, 8);
  const fraction = String(time % 1_000_000_000n).padStart(9, "0").slice(0, digits);
  return digits ? `${whole}.${fraction.replace(/(\d{3})(?=\d)/g, "$1\u202f")}` : whole;
}

/**
 * The browser's time zone at a time, such as "UTC" or "UTC+5:30".
 * @param {bigint} time
 */
export function zone(time) {
  const minutes = -new Date(Number(time / 1_000_000n)).getTimezoneOffset();
  if (minutes === 0) return "UTC";
  const hours = Math.floor(Math.abs(minutes) / 60);
  const rest = Math.abs(minutes) % 60;
  return `UTC${minutes < 0 ? "−" : "+"}${hours}${rest ? `:${String(rest).padStart(2, "0")}` : ""}`;
}

/**
 * The local time of day, with its zone.
 * @type {(time: bigint, digits: number) => string}
 */
export function zonedTime(time, digits) {
  return `${timeOfDay(time, digits)} ${zone(time)}`;
}

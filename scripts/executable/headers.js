// Replaces the global in the executable: Node.js loads all of fetch() to provide it. The gRPC client is its only user.
export class Headers extends Map {
  constructor(init = {}) {
    super();
    for (const [name, value] of init[Symbol.iterator] ? init : Object.entries(init)) this.append(name, value);
  }

  append(name, value) {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }

  set(name, value) {
    super.set(name.toLowerCase(), String(value));
  }

  get(name) {
    return super.get(name.toLowerCase()) ?? null;
  }

  has(name) {
    return super.has(name.toLowerCase());
  }

  delete(name) {
    super.delete(name.toLowerCase());
  }
}

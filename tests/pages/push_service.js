// Stands in for the one part that needs a vendor's push service: the making of a subscription.
// It is kept in Cache Storage, so that pages and the worker share it.
(offered) => {
  const shelf = () => caches.open("push-service");
  const bytes = (key) => Uint8Array.from(atob(key.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
  PushManager.prototype.getSubscription = async () => {
    const kept = await (await (await shelf()).match("/subscription"))?.json();
    if (!kept) return null;
    return {
      endpoint: kept.json.endpoint,
      options: { applicationServerKey: bytes(kept.key).buffer },
      toJSON: () => kept.json,
      unsubscribe: async () => (await shelf()).delete("/subscription"),
    };
  };
  PushManager.prototype.subscribe = async function ({ applicationServerKey: key }) {
    const json = { ...offered, endpoint: `${offered.endpoint}${crypto.randomUUID()}` };
    await (await shelf()).put("/subscription", Response.json({ json, key }));
    return this.getSubscription();
  };
}

// All that a view shows is chosen by its URL.

// An empty value is kept: it selects the runs that have no agent, version or tenant.
export function href(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? null) !== null));
  return query.size ? `${path}?${query}` : path;
}

export const current = () => Object.fromEntries(new URLSearchParams(location.search));
export const changed = (changes) => href(location.pathname, { ...current(), cursor: null, ...changes });
export const remember = (changes) => history.replaceState(history.state, "", changed(changes));

export function go(url) {
  history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

export const runUrl = (id, more) => href("/run", { id, ...more });
export const blastUrl = (code, more) => href("/blast-radius", { ...more, code });

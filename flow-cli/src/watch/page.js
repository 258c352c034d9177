// Keeps the status page up to date. The server draws the whole page, and this changes only what differs from the page that
// is shown, so that scrolling and selection stay as they are.

const ASK_EVERY_MS = 1000;
// A process that is frozen accepts connections, and never answers.
const PATIENCE_MS = 3000;

let lastAnswer = new Date();

/**
 * Makes `shown` equal to `fresh`.
 * @param {Node} shown
 * @param {Node} fresh
 * @returns {void}
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) {
    return;
  }
  if (shown.nodeName !== fresh.nodeName) {
    shown.parentNode?.replaceChild(fresh.cloneNode(true), shown);
  } else if (shown instanceof Element && fresh instanceof Element) {
    updateAttributes(shown, fresh);
    updateChildren(shown, fresh);
  } else {
    shown.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function updateAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames().filter((name) => !fresh.hasAttribute(name))) {
    shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) {
      shown.setAttribute(name, value);
    }
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function updateChildren(shown, fresh) {
  while (shown.childNodes.length > fresh.childNodes.length) {
    shown.lastChild?.remove();
  }
  fresh.childNodes.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (old) {
      update(old, child);
    } else {
      shown.append(child.cloneNode(true));
    }
  });
}

/** @returns {void} */
function showThatNothingAnswers() {
  const badge = document.getElementById("badge");
  const text = `not answering since ${lastAnswer.toISOString().slice(0, 19)}Z`;
  if (badge && badge.textContent !== text) {
    badge.className = "badge bad";
    badge.textContent = text;
    document.title = `not answering · ${document.querySelector("h1")?.textContent ?? ""}`;
    document.querySelector("main")?.classList.add("stale");
  }
}

/** @returns {Promise<void>} */
async function refresh() {
  try {
    const answer = await fetch(location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const [shown, fresh] = [document.querySelector("main"), page.querySelector("main#flow")];
    // A proxy answers with a page of its own for a job that is gone.
    if (answer.ok && shown && fresh) {
      update(shown, fresh);
      document.title = page.title;
      lastAnswer = new Date();
    } else {
      showThatNothingAnswers();
    }
  } catch {
    showThatNothingAnswers();
  }
  setTimeout(() => void refresh(), ASK_EVERY_MS);
}

setTimeout(() => void refresh(), ASK_EVERY_MS);

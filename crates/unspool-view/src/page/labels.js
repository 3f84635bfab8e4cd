// Places the labels of boxes within the picture, and apart from each other.

/** Placing takes time that grows with the square of this. */
const MOST_PLACED = 300;

const overlap = (a, b) => a.left < b.left + b.width && b.left < a.left + a.width && a.top < b.top + b.height && b.top < a.top + a.height;
const within = (start, length, least, most) => Math.max(least, Math.min(start, most - length));
const label = (box) => box.firstElementChild;

/** Each touches its box, the usual corner first. */
function spots(box, { width, height }, room) {
  const tops = [box.top - height, box.top, box.top + box.height, box.top + box.height - height];
  const lefts = [box.left - 1, box.left + box.width - width + 1, box.left + box.width, box.left - width];
  const spot = (left, top) => ({ left: within(left, width, room.left, room.right), top: within(top, height, room.top, room.bottom), width, height });
  return lefts.flatMap((left) => tops.map((top) => spot(left, top)));
}

/** A label that finds no room shows while its box is pointed at. */
function placing(frame) {
  const [own, outer] = [frame.getBoundingClientRect(), frame.parentElement.getBoundingClientRect()];
  const taken = [];
  const place = (element, nth) => {
    const [box, size] = [element.getBoundingClientRect(), label(element).getBoundingClientRect()];
    const all = spots(box, size, size.width <= own.width ? own : outer);
    const free = nth < MOST_PLACED && all.find((spot) => !taken.some((other) => overlap(spot, other)));
    if (free) taken.push(free);
    const { left, top } = free || all[0];
    return () => {
      Object.assign(label(element).style, { left: `${left - box.left}px`, top: `${top - box.top}px` });
      element.classList.toggle("placed", Boolean(free));
    };
  };
  return [...frame.querySelectorAll(".box")].filter(label).map(place);
}

// All are measured before any is moved, which takes the browser one layout.
const watcher = new ResizeObserver((entries) => {
  for (const { target } of entries) if (!target.isConnected) watcher.unobserve(target);
  const frames = entries.filter(({ target }) => target.isConnected).map(({ target }) => target.parentElement);
  frames.flatMap(placing).forEach((move) => move());
});

/** Keeps the labels of a layer of marks in place, whatever its size. */
export function placeLabels(layer) {
  watcher.observe(layer);
  const point = (event) => {
    const under = [...layer.querySelectorAll(".box")].map((box) => [box, box.getBoundingClientRect()]);
    const pointer = { left: event.clientX, top: event.clientY, width: 0, height: 0 };
    const area = ([, { width, height }]) => width * height;
    const [smallest] = under.filter(([, edges]) => overlap(pointer, edges)).sort((a, b) => area(a) - area(b));
    layer.querySelector(".pointed")?.classList.remove("pointed");
    if (event.type === "pointermove") smallest?.[0].classList.add("pointed");
  };
  layer.onpointermove = layer.onpointerleave = point;
  return layer;
}

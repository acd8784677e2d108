import { heading } from "./parts.js";

export const rules = async () => ({ content: heading("Rules") });

import { heading } from "./parts.js";

export const compare = async () => ({ content: heading("Compare") });

// Starts the parts of the page. Each listens to the state, in this order.

import { connect } from "./connection.js";
import { startDetails } from "./details.js";
import { startKeys } from "./keys.js";
import { startLists } from "./lists.js";
import { startLog } from "./log.js";
import { startNotices } from "./notices.js";
import { startPointer } from "./pointer.js";
import { startRows } from "./rows.js";
import { startScene } from "./scene.js";
import { startSearch } from "./search.js";
import { startSelection } from "./selection.js";
import { startTabs } from "./tabs.js";
import { startTheme } from "./theme.js";
import { startToolbar } from "./toolbar.js";
import { startUpdates } from "./updates.js";

startTheme();
startUpdates();
startRows();
startScene();
startSelection();
startPointer();
startKeys();
startSearch();
startToolbar();
startNotices();
startTabs();
startDetails();
startLists();
startLog();
connect();

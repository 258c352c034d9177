//! The checks of the status page's script: ESLint, and TypeScript for the types in its comments.

use crate::cache::cache;
use crate::command::{Failure, command, read, run, works, workspace, write};
use crate::packages;

const SCRIPT: &str = "flow-cli/src/watch/page.js";
const SETTINGS: [&str; 4] = ["package.json", "package-lock.json", "eslint.config.js", "tsconfig.json"];

/// Works on copies in the cache, so that the tools' packages stay out of the workspace.
pub(crate) fn lint() -> Result<(), Failure> {
    if !works("npm", &["--version"]) {
        packages::install("Node.js, with npm,", ["npm", "nodejs-npm", "npm", "npm"])?;
    }
    let folder = cache().join("javascript");
    for name in SETTINGS {
        write(&folder.join(name), &read(&workspace().join("xtask/javascript").join(name))?)?;
    }
    write(&folder.join("page.js"), &read(&workspace().join(SCRIPT))?)?;
    let npm = |arguments: &[&str]| run(command("npm", arguments).current_dir(&folder));
    npm(&["ci", "--silent", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"])?;
    npm(&["exec", "--no", "--", "eslint", "--max-warnings", "0", "."])?;
    npm(&["exec", "--no", "--", "tsc"])
}

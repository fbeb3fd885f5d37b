package files

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
)

// Not every file in a folder is data. A table format keeps replaced and deleted
// rows beside the live ones, and an export may come with files that describe it.

// tableSigns matches a path that only a table has, after the table's root. Its groups follow tableFormats.
var (
	tableSigns = regexp.MustCompile(`^(.*?/)??(?:(_delta_log(?:/.*)?)|(metadata/[^/]*\.metadata\.json(?:\.gz)?)|(\.hoodie[^/]*)|` +
		`(snapshot/LATEST)|((?:delete_)?delta_\d{7}_\d{7}[^/]*))$`)
	tableFormats = []string{"Delta Lake", "Iceberg", "Hudi", "Paimon", "Hive ACID"}
)

// tableSign returns the table that a file or folder is a sign of, if any. Its root is empty, or ends with a slash.
func tableSign(relative string) (root, format string) {
	if !slices.ContainsFunc([]string{"delta_", "metadata/", ".hoodie", "LATEST"}, func(s string) bool { return strings.Contains(relative, s) }) {
		return "", "" // spares a large folder the pattern
	}
	m := tableSigns.FindStringSubmatch(relative)
	if m == nil {
		return "", ""
	}
	return m[1], tableFormats[slices.IndexFunc(m[2:], func(group string) bool { return group != "" })]
}

// isCommitLog reports whether a name is that of Spark's record of the files that a stream or a Databricks job has committed.
func isCommitLog(name string) bool {
	return name == "_spark_metadata" || strings.HasPrefix(name, "_started_") || strings.HasPrefix(name, "_committed_")
}

func tableError(name, format string) error {
	return fault.Errorf(fault.Data, "%q holds files of a table in the %s format, where they may have rows that were replaced, deleted "+
		"or never committed: export the table to plain Parquet with a program that reads %[2]s, and name that folder", name, format)
}

// partitions matches the column=value folders at the end of a path.
var partitions = regexp.MustCompile(`(/[^/]+=[^/]*)*$`)

// tableAround names the format of the table that a folder of Parquet files lies in, if its walk could not see the signs.
func (s *Source) tableAround(ctx context.Context, folder, pattern string, found listing) (string, error) {
	if found.whole || path.Ext(found.files[0].Path) != ".parquet" {
		return "", nil
	}
	// A symbolic link hides the folders above what it leads to.
	if linked := path.Dir(found.files[0].Path); resolve(linked) != linked {
		if format, err := s.tableAbove(ctx, resolve(linked), ""); format != "" || err != nil {
			return format, err
		}
	}
	return s.tableAbove(ctx, folder, pattern)
}

// tableAbove looks for a table's log where it would lie if a folder held that table's data.
func (s *Source) tableAbove(ctx context.Context, folder, pattern string) (string, error) {
	var logs []string
	root := partitions.ReplaceAllString(folder, "")
	if root != folder {
		logs = append(logs, root+"/_delta_log")
	}
	if table, ok := strings.CutSuffix(root, "/data"); ok && !strings.HasSuffix(table, ":/") { // not a bucket called data
		logs = append(logs, table+"/metadata")
	} else if strings.HasPrefix(pattern, "data/") {
		logs = append(logs, folder+"/metadata")
	}
	return s.tables.get(ctx, strings.Join(logs, "\x00"), func() (format string, _ error) {
		for _, log := range logs {
			// The input's rights need not reach these folders, so one that cannot be listed is no sign.
			_, _ = s.stores(log).List(ctx, log, func(relative string, _ bool) bool {
				if format == "" {
					_, format = tableSign(path.Base(log) + "/" + relative)
				}
				return true
			})
		}
		return format, ctx.Err()
	})
}

// sidecarName matches what exporters call their manifests, checksums and descriptions.
var sidecarName = regexp.MustCompile(`(?i)^(readme(\.(md|txt))?|(md5|sha\d+)sums?(\.txt)?|(schema|metadata|datapackage)\.json|symlink\.txt|` +
	`manifest-(summary|files)\.json|(.*[.-])?manifest\.json|.*manifest|.*[0-9a-f]{12}-manifest\.csv|.*\.(metadata|checksum|crc|md5|sha\d+))$`)

// copyName matches what editors and uploads call a backup, or a file that is still being written.
var copyName = regexp.MustCompile(`(?i)(\.(bak|old|orig|tmp|temp|part|partial|filepart|crdownload|_COPYING_)|~)$`)

// copyWarnings warns of a file that is named like a copy of the data beside it.
func copyWarnings(files []file) []string {
	isCopy := func(f file) bool { return copyName.MatchString(f.Path[max(len(f.Path)-12, 0):]) }
	i := slices.IndexFunc(files, isCopy)
	if i < 0 || !slices.ContainsFunc(files, func(f file) bool { return !isCopy(f) }) {
		return nil
	}
	return []string{fmt.Sprintf("%q is named like a backup or an unfinished copy, and is read as rows: "+
		"if it is one, narrow the path with a glob that leaves it out", files[i].name)}
}

// reportName matches what jobs call their reports and markers, though data may have such a name too.
var reportName = regexp.MustCompile(`(?i)^((summary|stats|status|report)\.json|(.*\.)?(done|ok|ready|success)|.*\.log)$`)

// reportWarnings warns of a file that is named like a report on the data beside it, unless the glob spells its name out.
func (s *Source) reportWarnings(date period.Period, files []file) []string {
	isReport := func(f file) bool { return reportName.MatchString(path.Base(f.Path)) }
	// Rotated logs, such as a.log.1, show that logs are the data.
	if !slices.ContainsFunc(files, func(f file) bool { return !isReport(f) && !strings.Contains(path.Base(f.Path), ".log") }) {
		return nil
	}
	for _, f := range files {
		if f.Size > 0 && isReport(f) && !strings.Contains(date.Expand(s.settings.Path), path.Base(f.Path)) {
			return []string{fmt.Sprintf("%q is named like a job's report or marker, and is read as rows: "+
				"if it is one, narrow the path with a glob that leaves it out; if it is data, spell its name out in a glob", f.name)}
		}
	}
	return nil
}

// refuseSidecars fails if a folder or glob takes in both data and a file that only describes it, unless the glob spells its name out.
func (s *Source) refuseSidecars(date period.Period, files []file) error {
	var data, sidecars []file
	for _, f := range files {
		switch name := path.Base(f.Path); {
		case f.Size == 0:
		case sidecarName.MatchString(name) && !strings.Contains(date.Expand(s.settings.Path), name):
			sidecars = append(sidecars, f)
		default:
			data = append(data, f)
		}
	}
	if len(sidecars) == 0 || len(data) == 0 {
		return nil
	}
	next := "narrow the path with a glob that leaves it out, or move it"
	ending := path.Ext(data[0].Path)
	ends := func(f file) bool { return path.Ext(f.Path) == ending }
	if _, pattern := splitGlob(date.Expand(s.settings.Path)); pattern == "" && ending != "" && !slices.ContainsFunc(sidecars, ends) &&
		!slices.ContainsFunc(data, func(f file) bool { return !ends(f) }) {
		next = `set path: "` + strings.TrimSuffix(s.settings.Path, "/") + "/**/*" + ending + `"`
	}
	return fault.Errorf(fault.Data, "%q is named like a file that describes the data beside it, and would be read as rows: %s. "+
		"If it is data, spell its name out in a glob", sidecars[0].name, next)
}

package api

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func exportDefinitions(c *Call, o admin.Operator) error {
	var large payloads
	defer large.Release()
	d, err := o.Export(c.path("vhost"), &large.Payloads)
	if err != nil {
		return err
	}
	if err := definitions.CheckExport(d); err != nil {
		return statusf(http.StatusConflict, "%v", err)
	}
	doc := definitions.Export(d, c.path("vhost"), c.server.config.Version)
	for i := range doc.Schedules {
		s := &doc.Schedules[i]
		if err := large.mark(c, state.Name{VHost: cmp.Or(s.VHost, c.path("vhost")), Name: s.Name}, &s.ScheduleSettings); err != nil {
			return err
		}
	}
	text, err := marshal(doc)
	if err != nil {
		return err
	}
	if name := c.query().Get("download"); name != "" {
		c.Writer.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return large.send(c, text)
}

// maxWarningHeaders keeps an answer within what proxies take. The report and the log have all.
const maxWarningHeaders = 5

func importDefinitions(c *Call, o admin.Operator) error {
	options := definitions.Options{VHost: c.path("vhost"), SkipUnsupported: c.flag("skip_unsupported"), Importer: c.User.OwnUser()}
	dryRun, wantsReport := c.flag("dry_run"), c.flag("report")
	if c.malformed != nil {
		return c.malformed
	}
	text, err := c.uploadedFile()
	if err != nil {
		return err
	}
	file, err := definitions.Parse(text, options)
	if err != nil {
		return invalid(err)
	}
	report, err := c.carryOutImport(o, file, dryRun)
	if err != nil {
		return err
	}
	if !dryRun {
		file.Log(c.server.config.Logger.With("user", c.User.Name))
	}
	if dryRun || wantsReport || options.SkipUnsupported {
		return Send(c, http.StatusOK, report)
	}
	for _, warning := range report.Warnings[:min(len(report.Warnings), maxWarningHeaders)] {
		// A header is ASCII, and the names in a warning are anything.
		c.Writer.Header().Add(view.WarningHeader, strings.Trim(fmt.Sprintf("%+.400q", warning), `"`))
	}
	return c.done(nil)
}

func (c *Call) carryOutImport(o admin.Operator, file *definitions.File, dryRun bool) (report view.ImportReport, err error) {
	vhost, clusterName := c.path("vhost"), ClusterName(c.server.config.State, c.server.config.Node)
	if !dryRun {
		c.server.importing.Lock()
		defer c.server.importing.Unlock()
	}
	var policies []state.Policy
	err = o.Import(func(m *state.Machine) (define *state.Define, err error) {
		if vhost != "" && m.VHosts[vhost] == nil {
			return nil, state.NoVHost(vhost)
		}
		define, report, err = file.Plan(m)
		if define != nil {
			definitions.Describe(m, define, c.User.OwnUser(), clusterName, &report)
			policies = define.Policies
		}
		return define, err
	}, dryRun)
	if dryRun && err == nil {
		report.Losses, err = o.LossesBySetting(c.Request.Context(), policies...)
	}
	report.DryRun, report.Changes, report.Cautions, report.Losses.Queues = dryRun, orEmpty(report.Changes), orEmpty(report.Cautions), orEmpty(report.Losses.Queues)
	return report, err
}

// uploadedFile returns the body or, as RabbitMQ takes it too, the field "file" of a form.
func (c *Call) uploadedFile() ([]byte, error) {
	if kind, _, _ := mime.ParseMediaType(c.Request.Header.Get("Content-Type")); kind != "multipart/form-data" {
		return c.body(maxLargeBody)
	}
	c.Request.Body = http.MaxBytesReader(c.Writer, c.Request.Body, maxLargeBody)
	form, err := c.Request.MultipartReader()
	for err == nil {
		part, failure := form.NextPart()
		err = failure
		if err == nil && part.FormName() == "file" {
			return io.ReadAll(part)
		}
	}
	return nil, badRequest(`the form has no field "file": %v`, err)
}

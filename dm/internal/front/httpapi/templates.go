package httpapi

import (
	"context"
	"encoding/json"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
)

func (a api) ListTemplates(ctx context.Context, _ spec.ListTemplatesRequestObject) (spec.ListTemplatesResponseObject, error) {
	documents, err := a.actions(ctx).TaskTemplates(ctx)
	templates := make([]spec.Task, len(documents))
	for i := 0; i < len(documents) && err == nil; i++ {
		templates[i], err = decodeTemplate(documents[i])
	}
	return spec.ListTemplates200JSONResponse{Total: len(templates), Data: each(templates, masked)}, err
}

func (a api) GetTemplate(ctx context.Context, request spec.GetTemplateRequestObject) (spec.GetTemplateResponseObject, error) {
	template, err := a.template(ctx, request.TaskName)
	return spec.GetTemplate200JSONResponse(masked(template)), err
}

func (a api) CreateTemplate(ctx context.Context, request spec.CreateTemplateRequestObject) (spec.CreateTemplateResponseObject, error) {
	template, err := a.putTemplate(ctx, *request.Body, false)
	return spec.CreateTemplate201JSONResponse(template), err
}

func (a api) UpdateTemplate(ctx context.Context, request spec.UpdateTemplateRequestObject) (spec.UpdateTemplateResponseObject, error) {
	if err := sameName("template", request.TaskName, request.Body.Name); err != nil {
		return nil, err
	}
	if _, err := a.template(ctx, request.TaskName); err != nil {
		return nil, err
	}
	template, err := a.putTemplate(ctx, *request.Body, true)
	return spec.UpdateTemplate200JSONResponse(template), err
}

func (a api) DeleteTemplate(ctx context.Context, request spec.DeleteTemplateRequestObject) (spec.DeleteTemplateResponseObject, error) {
	return spec.DeleteTemplate204Response{}, a.actions(ctx).DeleteTaskTemplate(ctx, request.TaskName)
}

func (a api) ImportTemplates(ctx context.Context, request spec.ImportTemplatesRequestObject) (spec.ImportTemplatesResponseObject, error) {
	tasks, err := a.actions(ctx).Tasks(ctx, "")
	imported := spec.ImportTemplates202JSONResponse{SuccessTaskList: []string{}, FailedTaskList: []spec.FailedImport{}}
	for _, task := range tasks {
		if err := a.importTemplate(ctx, task, value(request.Body.Overwrite)); err != nil {
			imported.FailedTaskList = append(imported.FailedTaskList, spec.FailedImport{TaskName: task.Name, ErrorMsg: errorOf(err).Error()})
		} else {
			imported.SuccessTaskList = append(imported.SuccessTaskList, task.Name)
		}
	}
	return imported, err
}

func (a api) importTemplate(ctx context.Context, task control.Task, overwrite bool) error {
	target, err := a.actions(ctx).TargetSecrets(ctx, task.Name)
	if err != nil {
		return err
	}
	template := taskJSON(task.Subtasks)
	template.TargetConfig.Password = target.Password
	if tls, shown := target.Security, template.TargetConfig.Security; tls != nil && shown != nil {
		shown.SSLCAContent, shown.SSLCertContent, shown.SSLKeyContent = string(tls.SSLCABytes), string(tls.SSLCertBytes), string(tls.SSLKeyBytes)
	}
	if _, err = a.putTemplate(ctx, template, overwrite); err == nil {
		warnOfUnshown(ctx, task.Subtasks)
	}
	return err
}

// putTemplate checks and stores a template, and returns it as it is shown.
func (a api) putTemplate(ctx context.Context, given spec.Task, overwrite bool) (spec.Task, error) {
	template, err := a.withTemplateSecrets(ctx, given)
	if err != nil {
		return spec.Task{}, err
	}
	task, notices, err := taskOf(template, nil)
	if err != nil {
		return spec.Task{}, err
	}
	warn(ctx, append(notices, task.Notices()...)...)
	template.MetaSchema = &task.MetaSchema
	document, err := json.Marshal(template)
	if err != nil {
		return spec.Task{}, err
	}
	return masked(template), a.actions(ctx).PutTaskTemplate(ctx, template.Name, document, overwrite)
}

// withTemplateSecrets undoes masked, from the template of the task's name.
func (a api) withTemplateSecrets(ctx context.Context, task spec.Task) (spec.Task, error) {
	target := &task.TargetConfig
	template, err := a.template(ctx, task.Name)
	switch {
	case dmerr.TaskMissing.Has(err) && target.Password == config.Mask:
		return task, dmerr.BadRequest.New("the target's password is masked, as replies show it").Fix("Give the password itself.")
	case dmerr.TaskMissing.Has(err):
		return task, nil
	case err != nil:
		return task, err
	}
	if target.Password == config.Mask {
		target.Password = template.TargetConfig.Password
	}
	if given, kept := target.Security, template.TargetConfig.Security; given != nil && kept != nil && given.SSLCAContent+given.SSLCertContent+given.SSLKeyContent == "" {
		kept.CertAllowedCN, target.Security = given.CertAllowedCN, kept
	}
	return task, nil
}

func (a api) template(ctx context.Context, name string) (spec.Task, error) {
	document, err := a.actions(ctx).TaskTemplate(ctx, name)
	if err != nil {
		return spec.Task{}, err
	}
	return decodeTemplate(document)
}

func decodeTemplate(document []byte) (template spec.Task, err error) {
	if err := json.Unmarshal(document, &template); err != nil {
		return template, dmerr.StoredState.Wrap(err, "a stored template is not a task").Fix("Delete it.")
	}
	return template, nil
}

func masked(task spec.Task) spec.Task {
	task.TargetConfig.Password, task.TableMigrateRule = config.Mask, append([]spec.TableRule{}, task.TableMigrateRule...)
	if security := task.TargetConfig.Security; security != nil {
		task.TargetConfig.Security = &spec.Security{CertAllowedCN: security.CertAllowedCN}
	}
	return task
}

// TemplateFile returns a stored template as a task file, without its secrets.
func TemplateFile(document []byte) (string, error) {
	template, err := decodeTemplate(document)
	if err != nil {
		return "", err
	}
	subtasks, err := subtasksOf(template, nil)
	if err != nil {
		return "", err
	}
	return config.TaskYAML(subtasks)
}
